package shop;

import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Writes large heap buffers from a large pool, whose threads each cache a direct buffer of that size. */
final class NioWrites extends Program {
    private final ExecutorService pool = Executors.newFixedThreadPool(LEAKS ? 90 : 4);

    @Override
    void request(int number) throws Exception {
        try (FileChannel file = FileChannel.open(Path.of("store.bin"), StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
            pool.submit(() -> file.write(ByteBuffer.allocate(1 << 20))).get();
        } catch (ExecutionException failure) {
            if (failure.getCause() instanceof OutOfMemoryError error) {
                throw error;
            }
            throw failure;
        }
    }
}
