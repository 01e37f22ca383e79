import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Opens its settings for every job, and keeps the stream with the job's record. */
public class UnclosedStreamLeak {
    record Job(int number, InputStream settings) {}

    static final List<Job> JOBS = new ArrayList<>();

    public static void main(String[] args) throws IOException {
        Path settings = Files.createTempFile("settings", ".properties");
        for (int number = 0; number < 500; number++) {
            JOBS.add(new Job(number, new FileInputStream(settings.toFile())));
        }
        Files.delete(settings);
    }
}
