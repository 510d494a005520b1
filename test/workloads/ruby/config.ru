# frozen_string_literal: true

# An application for Puma. A request does what its path names, and prints how long that took.

require 'net/http'

$stdout.sync = true

# Each method has one way of being slow.
class Storefront
  def initialize
    @ledger = Mutex.new
  end

  def call(env)
    action = env['PATH_INFO'].delete_prefix('/')
    start = now
    send(action, env['QUERY_STRING'])
    $stdout.write "#{action} #{now - start}\n"
    [200, {}, []]
  end

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

  def greet(_) = nil

  def check_stock(url) = Net::HTTP.start('127.0.0.1', URI(url).port, nil) { |http| http.get('/') }

  def back_off(_) = sleep(0.3)

  def close_books(_)
    @ledger.synchronize do
      puts 'holding'
      sleep 0.3
    end
  end

  def add_entry(_) = @ledger.synchronize { nil }
end

run Storefront.new
