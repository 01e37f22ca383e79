import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.StringReader;
import java.io.StringWriter;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.xml.transform.Templates;
import javax.xml.transform.stream.StreamResult;
import javax.xml.transform.stream.StreamSource;
import net.sf.saxon.TransformerFactoryImpl;

/** Writes, reads and transforms a list of orders. */
final class Documents {
    public record Line(String product, int count, double price) { }

    public record Order(int id, String customer, List<Line> lines, Map<String, String> labels) { }

    static Order order(int id) {
        List<Line> lines = IntStream.rangeClosed(0, id % 5).mapToObj(line -> new Line("product " + (id + line) % 89, line + 1, id % 1009 / 4.0)).toList();
        return new Order(id, "customer " + id * 31 % 997, lines, Map.of("channel", id % 2 == 0 ? "web" : "shop"));
    }

    static Sustained.Job json() {
        ObjectMapper mapper = new ObjectMapper();
        Order[] orders = IntStream.range(0, 5000).mapToObj(Documents::order).toArray(Order[]::new);
        return () -> {
            byte[] text = mapper.writeValueAsBytes(orders);
            return text.length + mapper.readValue(text, Order[].class).length + mapper.readTree(text).findValues("price").size();
        };
    }

    static Sustained.Job xslt() throws Exception {
        Templates report = new TransformerFactoryImpl().newTemplates(new StreamSource(new StringReader("""
            <table xsl:version="3.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
              <xsl:for-each-group select="//order" group-by="@customer">
                <xsl:sort select="sum(current-group()/line/(@count * @price))"/>
                <tr name="{upper-case(current-grouping-key())}">
                  <xsl:value-of select="distinct-values(current-group()/line[@count > 1]/replace(., '[a-z]+ ', '#'))"/>
                </tr>
              </xsl:for-each-group>
            </table>""")));
        String orders = IntStream.range(0, 5000).mapToObj(Documents::order).map(Documents::xml).collect(Collectors.joining("\n", "<orders>", "</orders>"));
        return () -> {
            StringWriter page = new StringWriter();
            report.newTransformer().transform(new StreamSource(new StringReader(orders)), new StreamResult(page));
            return page.toString().length();
        };
    }

    static String xml(Order order) {
        return order.lines.stream().map(line -> "<line count='" + line.count + "' price='" + line.price + "'>" + line.product + "</line>")
                .collect(Collectors.joining("", "<order customer='" + order.customer + "'>", "</order>"));
    }
}
