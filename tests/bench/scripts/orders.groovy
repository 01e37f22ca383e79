// Makes, groups, sorts and prints orders.
class Order {
    int id
    String customer
    def amount
}

def total = 0
60.times { round ->
    def orders = (0..<10000).collect { new Order(id: it, customer: "customer ${(it * 31 + round) % 997}", amount: it * it % 1009) }
    orders.groupBy { it.customer }.each { name, own ->
        total += own.sort { it.amount }.findAll { it.id % 3 != 0 }*.amount.join(",").size() + name.size()
    }
}
println total
