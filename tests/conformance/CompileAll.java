import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import javax.tools.JavaCompiler;
import javax.tools.ToolProvider;

/** Runs javac once for each line of a file, which holds its arguments separated by tabs. */
public final class CompileAll {
    public static void main(String[] args) throws Exception {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        OutputStream nowhere = OutputStream.nullOutputStream();
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            compiler.run(null, nowhere, nowhere, line.split("\t"));
        }
    }
}
