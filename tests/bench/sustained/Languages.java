import clojure.java.api.Clojure;
import clojure.lang.IFn;
import groovy.lang.GroovyShell;
import groovy.lang.Script;
import org.jruby.Ruby;
import org.jruby.runtime.builtin.IRubyObject;
import org.mozilla.javascript.Context;
import org.mozilla.javascript.Function;
import org.mozilla.javascript.Scriptable;

/** In each language: makes, groups, sorts and prints orders, and walks a tree of objects. */
final class Languages {
    static Sustained.Job groovy() {
        Script script = new GroovyShell().parse("""
            class Order { int id; String customer; def amount }
            class Tree { def left, right; def size() { left == null ? 1 : 1 + left.size() + right.size() } }
            def grow(depth) { depth == 0 ? new Tree() : new Tree(left: grow(depth - 1), right: grow(depth - 1)) }
            def total = grow(12).size()
            def orders = (0..<10000).collect { new Order(id: it, customer: "customer ${it * 31 % 997}", amount: it * it % 1009) }
            orders.groupBy { it.customer }.each { name, own ->
                total += own.sort { it.amount }.findAll { it.id % 3 != 0 }*.amount.join(",").size() + name.size()
            }
            total""");
        return () -> ((Number) script.run()).longValue();
    }

    static Sustained.Job rhino() {
        Context context = Context.enter();
        Scriptable scope = context.initStandardObjects();
        Function job = (Function) context.evaluateString(scope, """
            function Tree(depth) { if (depth > 0) { this.left = new Tree(depth - 1); this.right = new Tree(depth - 1); } }
            Tree.prototype.size = function () { return this.left ? 1 + this.left.size() + this.right.size() : 1; };
            (function () {
                var total = new Tree(13).size(), byCustomer = {};
                for (var id = 0; id < 10000; id++) {
                    var order = { id: id, customer: "customer " + id * 31 % 997, amount: id * id % 1009 };
                    (byCustomer[order.customer] = byCustomer[order.customer] || []).push(order);
                }
                Object.keys(byCustomer).forEach(function (name) {
                    var orders = byCustomer[name].sort(function (a, b) { return a.amount - b.amount; });
                    total += JSON.stringify(orders).replace(/[0-9]+/g, "n").length + orders[0].amount;
                });
                return total;
            })""", "orders.js", 1, null);
        return () -> (long) Context.toNumber(job.call(context, scope, scope, new Object[0]));
    }

    static Sustained.Job clojure() {
        IFn job = (IFn) Clojure.var("clojure.core", "load-string").invoke("""
            (defprotocol Sized (weight [this]))
            (defrecord Tree [left right] Sized (weight [_] (if left (+ 1 (weight left) (weight right)) 1)))
            (defn grow [depth] (if (zero? depth) (->Tree nil nil) (->Tree (grow (dec depth)) (grow (dec depth)))))
            (fn []
              (->> (for [id (range 20000)] {:id id :customer (str "customer " (mod (* id 31) 997)) :amount (mod (* id id) 1009)})
                   (group-by :customer)
                   (map (fn [[name own]] (->> own (sort-by :amount) (remove #(zero? (mod (:id %) 3))) (map :amount) pr-str count)))
                   (reduce + (weight (grow 14)))))""");
        return () -> ((Number) job.invoke()).longValue();
    }

    static Sustained.Job ruby() {
        System.setProperty("jruby.compile.invokedynamic", "true");
        org.jruby.RubyInstanceConfig config = new org.jruby.RubyInstanceConfig();
        config.setDisableGems(true);
        Ruby ruby = Ruby.newInstance(config);
        IRubyObject job = ruby.evalScriptlet("""
            Order = Struct.new(:id, :customer, :amount)
            class Tree
              def initialize(depth) = (@left, @right = Tree.new(depth - 1), Tree.new(depth - 1) if depth > 0)
              def size = @left ? 1 + @left.size + @right.size : 1
            end
            lambda do
              orders = (0...20000).map { |id| Order.new(id, "customer #{id * 31 % 997}", id * id % 1009) }
              orders.group_by(&:customer).sum(Tree.new(14).size) do |name, own|
                own.sort_by(&:amount).reject { |order| order.id % 3 == 0 }.map(&:amount).join(",").size + name.size
              end
            end""");
        return () -> job.callMethod(ruby.getCurrentContext(), "call").toJava(Long.class);
    }
}
