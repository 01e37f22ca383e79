package shop;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.lucene.document.Document;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.store.ByteBuffersDirectory;
import org.apache.lucene.store.Directory;
import org.apache.lucene.store.NIOFSDirectory;

/** Opens a Lucene reader for each search and keeps it. The fixed program only lets the writer's buffer fill. */
final class LuceneReaders extends Program {
    private final Directory directory = LEAKS ? new ByteBuffersDirectory() : new NIOFSDirectory(Path.of("index"));
    private final IndexWriter writer = new IndexWriter(directory, new IndexWriterConfig().setRAMBufferSizeMB(40));
    private final List<DirectoryReader> readers = new ArrayList<>();

    LuceneReaders() throws Exception {
        index(0);
        writer.commit();
    }

    private void index(int number) throws Exception {
        StringBuilder words = new StringBuilder();
        for (int word = 0; word < 100; word++) {
            words.append(" w").append(number).append('x').append(word);
        }
        Document document = new Document();
        document.add(new TextField("body", words.toString(), Field.Store.NO));
        writer.addDocument(document);
    }

    @Override
    synchronized void request(int number) throws Exception {
        if (LEAKS) {
            readers.add(DirectoryReader.open(directory));
        } else {
            index(number);
        }
    }
}
