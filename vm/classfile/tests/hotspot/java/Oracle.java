import java.io.*;
import java.nio.file.*;
import java.util.*;

/**
 * Defines and links each class of a batch in a loader of its own, and prints what HotSpot made of it:
 * the stage, the error, the classes that were asked for, and the message.
 */
public final class Oracle extends ClassLoader {
    private final Path siblings;
    private final Set<String> asked = new TreeSet<>();

    private Oracle(Path siblings) {
        super(null);
        this.siblings = siblings;
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        asked.add(name.replace('.', '/'));
        return super.loadClass(name, resolve);
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        try {
            byte[] bytes = Files.readAllBytes(siblings.resolve(name + ".class"));
            return defineClass(name, bytes, 0, bytes.length);
        } catch (IOException | InvalidPathException missing) {
            throw new ClassNotFoundException(name);
        }
    }

    public static void main(String[] args) throws IOException {
        var out = new PrintStream(new BufferedOutputStream(System.out));
        try (var in = new DataInputStream(new BufferedInputStream(new FileInputStream(args[1])))) {
            for (int length; (length = in.readInt()) >= 0; ) {
                Oracle loader = new Oracle(Path.of(args[0]));
                String stage = "define", error = "", message = "";
                try {
                    Class<?> defined = loader.defineClass(null, in.readNBytes(length), 0, length);
                    stage = "link";
                    // These link the class and run none of its code. In the samples they load nothing else.
                    if (defined.isInterface()) defined.getDeclaredFields();
                    else defined.getConstructors();
                } catch (LinkageError | SecurityException | IllegalArgumentException failure) {
                    error = failure.getClass().getSimpleName();
                    message = String.valueOf(failure.getMessage());
                }
                String line = String.join("\t", stage, error, String.join(";", loader.asked).replace('\t', ' '), message);
                out.println(line.replaceAll("[^\\t -~]", " "));
            }
        }
        out.flush();
    }
}
