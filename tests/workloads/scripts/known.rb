# See known.py.
def leaf
  total = i = 0
  total += (i += 1) * i while i < 50_000 # in leaf
  total
end

module Shops
  class Shop
    def order
      leaf # in order
    end

    def self.open
      leaf
    end
  end
end

def deep(levels) = levels.zero? ? leaf : deep(levels - 1)
def each_pair = [1, 2].sort { leaf * 0 }
def worker = 10.times { leaf }

def chains
  i = 0
  while (i += 1) <= 10
    Shops::Shop.new.order
    Shops::Shop.open
    each_pair
    deep(100)
  end
  Thread.new { worker }.join
end

def call0(object, name) = object.send(name)
def call1(object, name) = object.send(name)
def call2(object, name) = object.send(name)

def churn
  (1000...1300).each do |number|
    made = Class.new
    made.class_eval("def made#{number} = (i = 0; i += 1 while i < 20_000)", "made#{number}.rb", number % 50 + 1)
    send("call#{number % 3}", made.new, "made#{number}")
  end
  GC.compact
end

puts "ready"
$stdout.flush
finish = Time.now + ARGV[1].to_f
send(ARGV[0]) while Time.now < finish
