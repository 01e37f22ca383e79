package shop;

import com.sun.source.util.JavacTask;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/** Compiles a snippet for each request with javac, and keeps each task for its diagnostics. */
final class JavacTasks extends Program {
    private final StandardJavaFileManager files = ToolProvider.getSystemJavaCompiler().getStandardFileManager(null, null, null);
    private final Map<Integer, JavacTask> finished = new ConcurrentHashMap<>();

    @Override
    synchronized void request(int number) throws Exception {
        JavaFileObject source = new SimpleJavaFileObject(URI.create("string:///Snippet.java"), JavaFileObject.Kind.SOURCE) {
            @Override
            public CharSequence getCharContent(boolean ignoreErrors) {
                return "class Snippet { java.util.List<String> run() { return java.util.List.of(\"" + number + "\"); } }";
            }
        };
        List<String> options = List.of("-proc:none", "-classpath", ".");
        JavacTask task = (JavacTask) ToolProvider.getSystemJavaCompiler().getTask(null, files, null, options, null, List.of(source));
        task.analyze();
        finished.put(LEAKS ? number : 0, task);
    }
}
