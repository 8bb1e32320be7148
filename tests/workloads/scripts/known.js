// See known.py.
const vm = require("vm");

function leaf(total) {
  for (let i = 0; i < 300000; i++) total = (total + i * i) | 0; // in leaf
  return total;
}

class Shop {
  order() {
    return leaf(1) + 1; // in order
  }
}

function* numbers() { yield leaf(2); }
async function fetch() { return leaf(3); }
function compare() { return leaf(4) * 0; }
function größe() { return leaf(5) + 1; }
function deep(levels) { return 1 + (levels ? deep(levels - 1) : leaf(6)); }

async function chains() {
  for (let i = 0; i < 10; i++) {
    new Shop().order();
    numbers().next();
    [1, 2].sort(compare);
    größe();
    deep(100);
    fetch();
  }
}

function call0(made) { return made() + 1; }
function call1(made) { return made() + 1; }
function call2(made) { return made() + 1; }

function churn() {
  for (let number = 1000; number < 1300; number++) {
    const text = `(function made${number}() { let a = []; for (let i = 0; i < 30000; i++) a = [i]; }) // ${Math.random()}`;
    [call0, call1, call2][number % 3](vm.runInThisContext("\n".repeat(number % 50) + text, `made${number}.js`));
  }
}

console.log("ready");
for (const end = Date.now() + 1000 * process.argv[3]; Date.now() < end; ) ({ chains, churn })[process.argv[2]]();
