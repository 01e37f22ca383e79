import java.io.File;

/** Marks each upload's temporary file for deletion at an exit that a server never reaches. */
public class ExitHookLeak {
    static int uploads;

    public static void main(String[] args) {
        for (int i = 0; i < 50_000; i++) {
            new File("exit-hook-sample", "upload-" + uploads++ + ".part").deleteOnExit();
        }
    }
}
