// Makes, groups, sorts and prints orders, for Rhino.
var total = 0;
for (var round = 0; round < 40; round++) {
    var byCustomer = {};
    for (var id = 0; id < 10000; id++) {
        var order = { id: id, customer: "customer " + (id * 31 + round) % 997, amount: (id * id) % 1009 / 4 };
        (byCustomer[order.customer] = byCustomer[order.customer] || []).push(order);
    }
    Object.keys(byCustomer).forEach(function (name) {
        var orders = byCustomer[name].sort(function (a, b) { return a.amount - b.amount; });
        total += JSON.stringify(orders).replace(/[0-9]+/g, "n").length + orders[0].amount;
    });
}
print(total);
