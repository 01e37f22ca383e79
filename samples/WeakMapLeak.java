import java.util.Map;
import java.util.WeakHashMap;

/** Layouts should go with their documents, but each layout refers to its document. */
public class WeakMapLeak {
    static final class Document {
        final char[] text = new char[1000];
    }

    record Layout(Document source, int[] lineBreaks) {}

    static final Map<Document, Layout> LAYOUTS = new WeakHashMap<>();

    public static void main(String[] args) {
        while (true) {
            Document document = new Document();
            LAYOUTS.put(document, new Layout(document, new int[50]));
        }
    }
}
