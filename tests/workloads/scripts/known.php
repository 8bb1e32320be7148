<?php
// See known.py.
function leaf() {
    $total = 0;
    for ($i = 0; $i < 100000; $i++) $total += $i * $i; // in leaf
    return $total;
}

class Shop {
    function order() {
        return leaf() + 1; // in order
    }
}

function numbers() { yield leaf(); }
function all_numbers() { yield from numbers(); }
function compare($a, $b) { return leaf() * 0; }
function deep($levels) { return 1 + ($levels ? deep($levels - 1) : leaf()); }

function chains() {
    (new Shop)->order();
    foreach (all_numbers() as $number);
    $pair = [1, 2];
    usort($pair, 'compare');
    deep(100);
}

function call0($function) { $function(); }
function call1($function) { $function(); }
function call2($function) { $function(); }

// Only a closure is ever freed, so here the line alone tells the number.
function churn() {
    for ($number = 1000; $number < 1300; $number++) {
        $function = eval(str_repeat("\n", $number % 48) . 'return function () { for ($i = 0; $i < 30000; $i++); };');
        ('call' . $number % 3)($function);
    }
}

$arguments = PHP_SAPI == 'cli' ? $argv : [0, 'chains', 2];
echo "ready\n";
for ($end = microtime(true) + $arguments[2]; microtime(true) < $end;)
    $arguments[1]();
