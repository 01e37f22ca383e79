package shop;

import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;

/** A service built on a real library. It has one fault, and the usual fix for it. */
abstract class Program {
    /** Whether the fault is on. */
    static final boolean LEAKS = Boolean.getBoolean("leaks");

    /** Serves one request. Two threads call it at once. */
    abstract void request(int number) throws Exception;

    /** A text of about this many characters, which is different for each number. */
    static String text(int number, int length) {
        return number + "-" + "lorem ipsum ".repeat(length / 12);
    }

    /** Calls this program's own server, as a client that keeps no cookies. */
    static void get(int port, String path) throws IOException {
        HttpURLConnection connection = (HttpURLConnection) URI.create("http://127.0.0.1:" + port + path).toURL().openConnection();
        try (InputStream body = connection.getInputStream()) {
            body.readAllBytes();
        }
    }
}
