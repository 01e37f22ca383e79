package shop;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.util.collection.IntObjectHashMap;

/** Keeps each frame that it sent, in a direct buffer of Netty's, for a retry that never comes. */
final class RetryFrames extends Program {
    private final IntObjectHashMap<ByteBuf> unacknowledged = new IntObjectHashMap<>();

    @Override
    synchronized void request(int number) {
        unacknowledged.put(number, Unpooled.directBuffer(16_384).writeInt(number));
        if (!LEAKS && unacknowledged.containsKey(number - 200)) {
            unacknowledged.remove(number - 200).release();
        }
    }
}
