# frozen_string_literal: true

require 'sinatra/base'

# Adds up a large invoice for each request.
class Invoices < Sinatra::Base
  LINES = Array.new(30_000) { |index| { cents: 100 + (index % 900), quantity: 1 + (index % 7) } }.freeze
  TAX = Rational(119, 100)

  def invoice_total
    total = 0
    LINES.each { |line| total += (line[:cents] * line[:quantity] * TAX).round }
    total
  end

  get('/invoice') { invoice_total.to_s }
end

Thread.new do
  loop do
    sleep 2
    warn "live objects: #{GC.stat(:heap_live_slots)}"
  end
end

run Invoices
