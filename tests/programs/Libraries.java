import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.math.BigInteger;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.text.NumberFormat;
import java.time.Instant;
import java.time.ZoneId;
import java.util.HexFormat;
import java.util.Locale;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/** What goes through the JDK's native libraries and data: files, sockets, processes, zip, locales, time zones. */
public final class Libraries {
    public static void main(String[] args) throws Exception {
        byte[] data = BigInteger.valueOf(7).pow(3000).toString().getBytes();
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try (GZIPOutputStream out = new GZIPOutputStream(packed)) {
            out.write(data);
        }
        Path file = Files.write(Path.of("data"), new GZIPInputStream(new ByteArrayInputStream(packed.toByteArray())).readAllBytes());
        try (FileChannel channel = FileChannel.open(file)) {
            MessageDigest digest = MessageDigest.getInstance("SHA-256");
            digest.update(channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()));
            System.out.println(HexFormat.of().formatHex(digest.digest()));
        }

        try (ServerSocketChannel server = ServerSocketChannel.open().bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
                SocketChannel client = SocketChannel.open(server.getLocalAddress());
                SocketChannel accepted = server.accept();
                Selector selector = Selector.open()) {
            accepted.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            client.write(ByteBuffer.allocateDirect(8).putLong(0, 0x0102030405060708L));
            ByteBuffer received = ByteBuffer.allocate(8);
            System.out.println(selector.select() + " " + accepted.read(received) + " " + received.getLong(0));
        }

        Process child = new ProcessBuilder("sh", "-c", "wc -c < data; exit 3").start();
        System.out.println(new String(child.getInputStream().readAllBytes()).trim() + " " + child.waitFor());
        System.out.println(NumberFormat.getInstance(Locale.GERMANY).format(1234567.891));
        System.out.println(Instant.ofEpochSecond(1_720_000_000).atZone(ZoneId.of("America/Sao_Paulo")));
        System.exit(7);
    }
}
