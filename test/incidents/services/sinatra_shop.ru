# frozen_string_literal: true

# A shop in Sinatra, with a periodic job.
require 'net/http'
require 'sinatra/base'

class Shop < Sinatra::Base
  def fetch_shipping
    Net::HTTP.get(URI("http://127.0.0.1:#{ENV['BACKEND']}/"))
  end

  get('/shipping') { fetch_shipping }
end

Thread.new { loop { sleep 0.1 } }
run Shop
