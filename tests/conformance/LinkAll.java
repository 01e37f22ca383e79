import java.io.BufferedWriter;
import java.io.IOException;
import java.io.OutputStreamWriter;
import java.io.PrintWriter;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * Loads and links every class of every jar under a folder, and prints each one's outcome. No class is
 * initialized, so none of their code runs. A jar finds its dependencies among the jars beside it.
 */
public final class LinkAll {
    public static void main(String[] args) throws IOException {
        Path root = Path.of(args[0]);
        List<Path> jars;
        try (Stream<Path> files = Files.walk(root)) {
            jars = files.filter(file -> file.toString().endsWith(".jar") && Files.exists(file)).sorted().toList();
        }
        try (var out = new PrintWriter(new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.UTF_8)))) {
            for (Path jar : jars) {
                try (URLClassLoader loader = loaderOf(jar, jars); ZipFile zip = new ZipFile(jar.toFile())) {
                    for (String name : classesIn(zip)) {
                        out.println(root.relativize(jar) + " " + name + " " + outcome(name, loader));
                    }
                }
            }
        }
    }

    private static URLClassLoader loaderOf(Path jar, List<Path> all) throws IOException {
        List<URL> path = new ArrayList<>(List.of(jar.toUri().toURL()));
        for (Path other : all) {
            if (other.getParent().equals(jar.getParent())) {
                path.add(other.toUri().toURL());
            }
        }
        return new URLClassLoader(path.toArray(URL[]::new), ClassLoader.getPlatformClassLoader());
    }

    private static List<String> classesIn(ZipFile zip) {
        return zip.stream().map(ZipEntry::getName)
            .filter(name -> name.endsWith(".class") && !name.startsWith("META-INF/") && !name.equals("module-info.class"))
            .map(name -> name.substring(0, name.length() - ".class".length()).replace('/', '.')).toList();
    }

    private static String outcome(String name, ClassLoader loader) {
        try {
            // Reflection links a class before it lists its members.
            Class.forName(name, false, loader).getDeclaredConstructors();
            return "linked";
        } catch (LinkageError | ClassNotFoundException | SecurityException refused) {
            // Not the message: where several classes are missing, HotSpot's choice depends on addresses in its memory.
            return refused.getClass().getName();
        }
    }
}
