import java.io.OutputStream;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import javax.tools.JavaCompiler;
import javax.tools.ToolProvider;

/** Runs a tool for each line of a file: javac, jasm or jcod, and then its arguments, separated by tabs. */
public final class CompileAll {
    public static void main(String[] args) throws Exception {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        OutputStream nowhere = OutputStream.nullOutputStream();
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            String[] words = line.split("\t");
            String[] arguments = Arrays.copyOfRange(words, 1, words.length);
            if (words[0].equals("javac")) {
                compiler.run(null, nowhere, nowhere, arguments);
            } else {
                assemble(words[0].equals("jasm") ? "jasm" : "jcoder", arguments);
            }
        }
    }

    private static void assemble(String tool, String[] arguments) throws ReflectiveOperationException {
        Class<?> main = Class.forName("org.openjdk.asmtools." + tool + ".Main");
        PrintWriter nowhere = new PrintWriter(Writer.nullWriter());
        Object assembler = main.getConstructor(PrintWriter.class, String.class).newInstance(nowhere, tool);
        main.getMethod("compile", String[].class).invoke(assembler, (Object) arguments);
    }
}
