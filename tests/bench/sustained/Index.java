import java.io.IOException;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.lucene.analysis.standard.StandardAnalyzer;
import org.apache.lucene.document.Document;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.IntPoint;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.index.Term;
import org.apache.lucene.search.BooleanClause;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.FuzzyQuery;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.PhraseQuery;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.TermQuery;
import org.apache.lucene.store.ByteBuffersDirectory;
import org.apache.lucene.store.Directory;

/** Indexes made-up documents with Lucene, and searches them. */
final class Index {
    static Sustained.Job job() {
        Random random = new Random(1);
        List<String> texts = Stream.generate(() -> random.doubles(60).mapToObj(share -> "Word" + (int) Math.pow(5000, share)).collect(Collectors.joining(" ")))
                .limit(2000).toList();
        return () -> {
            try (Directory directory = new ByteBuffersDirectory()) {
                write(directory, texts);
                return search(directory);
            }
        };
    }

    static void write(Directory directory, List<String> texts) throws IOException {
        try (IndexWriter writer = new IndexWriter(directory, new IndexWriterConfig(new StandardAnalyzer()))) {
            for (String text : texts) {
                Document document = new Document();
                document.add(new TextField("body", text, Field.Store.YES));
                document.add(new IntPoint("length", text.length()));
                writer.addDocument(document);
            }
        }
    }

    static long search(Directory directory) throws IOException {
        long total = 0;
        try (DirectoryReader reader = DirectoryReader.open(directory)) {
            IndexSearcher searcher = new IndexSearcher(reader);
            searcher.setQueryCache(null);
            for (int word = 1; word < 40; word++) {
                Term term = new Term("body", "word" + word);
                Query both = new BooleanQuery.Builder().add(new TermQuery(term), BooleanClause.Occur.MUST)
                        .add(IntPoint.newRangeQuery("length", 400, 440), BooleanClause.Occur.FILTER).build();
                for (Query query : List.of(both, new FuzzyQuery(term, 1), new PhraseQuery("body", "word1", term.text()))) {
                    total += searcher.count(query) + searcher.search(query, 10).scoreDocs.length;
                }
            }
        }
        return total;
    }
}
