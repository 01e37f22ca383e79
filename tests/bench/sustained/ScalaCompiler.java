import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Compiles a small program in Scala, in a few packages. */
final class ScalaCompiler {
    static final String SOURCE = """
        trait Monoid[A] { def zero: A; def plus(a: A, b: A): A }
        object Monoid {
          implicit val decimals: Monoid[BigDecimal] = new Monoid[BigDecimal] { def zero = 0; def plus(a: BigDecimal, b: BigDecimal) = a + b }
          implicit def maps[K, V](implicit values: Monoid[V]): Monoid[Map[K, V]] = new Monoid[Map[K, V]] {
            def zero = Map.empty[K, V]
            def plus(a: Map[K, V], b: Map[K, V]) = b.foldLeft(a) { case (all, (k, v)) => all.updated(k, values.plus(all.getOrElse(k, values.zero), v)) }
          }
          implicit class Summing[A](private val all: Iterable[A]) extends AnyVal { def total(implicit m: Monoid[A]): A = all.foldLeft(m.zero)(m.plus) }
        }
        sealed trait Price
        final case class Fixed(amount: BigDecimal) extends Price
        final case class Share(of: Price, percent: Int) extends Price
        final case class Bundle(parts: List[Price]) extends Price
        final case class Order(id: Int, customer: String, lines: Vector[(String, Price)])
        object Report {
          import Monoid._
          def worth(price: Price): Either[String, BigDecimal] = price match {
            case Fixed(amount) if amount < 0 => Left(s"negative: $amount")
            case Fixed(amount) => Right(amount)
            case Share(of, percent) => worth(of).map(_ * percent / 100)
            case Bundle(Nil) => Left("empty")
            case Bundle(parts) => parts.partitionMap(worth) match { case (Nil, all) => Right(all.total); case (error :: _, _) => Left(error) }
          }
          def apply(orders: Seq[Order]): String = {
            val sums = for (order <- orders; (product, price) <- order.lines; amount <- worth(price).toOption)
              yield Map(order.customer -> Map(product -> amount))
            sums.total.toSeq.sortBy { case (name, products) => (-products.values.total, name) }
              .map { case (name, all) => f"$name%20s ${all.size}%d" }.mkString
          }
        }
        """;

    static Sustained.Job job() throws Exception {
        Path out = Files.createDirectories(Path.of("out"));
        String[] jars = System.getProperty("java.class.path").split(File.pathSeparator);
        String library = Arrays.stream(jars).filter(path -> path.contains("scala-library")).findAny().orElseThrow();
        List<String> arguments = new ArrayList<>(List.of("-nowarn", "-cp", library, "-d", out.toString()));
        for (int copy = 0; copy < 4; copy++) {
            arguments.add(Files.writeString(Path.of("Shop" + copy + ".scala"), "package shop" + copy + "\n" + SOURCE).toString());
        }
        return () -> {
            if (!new scala.tools.nsc.MainClass().process(arguments.toArray(String[]::new))) {
                throw new AssertionError("the compilation failed");
            }
            try (Stream<Path> classes = Files.walk(out)) {
                return classes.count();
            }
        };
    }
}
