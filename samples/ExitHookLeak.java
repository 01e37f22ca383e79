import java.io.File;

/** Marks each upload's temporary file for deletion at an exit that a server never reaches. */
public class ExitHookLeak {
    public static void main(String[] args) {
        for (int upload = 0; upload < 50_000; upload++) {
            new File("exit-hook-sample", "upload-" + upload + ".part").deleteOnExit();
        }
    }
}
