import io.netty.buffer.ByteBuf;
import io.netty.buffer.PooledByteBufAllocator;

/** Takes a buffer from Netty's pool for each message, and doesn't release it. */
public class NettyLeak {
    public static void main(String[] args) throws Exception {
        Requests.serve(2000, number -> {
            ByteBuf message = PooledByteBufAllocator.DEFAULT.directBuffer(64 << 10); // takes it
            message.writeZero(message.capacity());
            if (!Requests.LEAKS) {
                message.release();
            }
        });
    }
}
