package shop;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.embedded.EmbeddedChannel;

/** A Netty handler that never releases the pooled buffers that it reads. */
final class NettyUnreleased extends Program {
    private final EmbeddedChannel channel = new EmbeddedChannel(new ChannelInboundHandlerAdapter() {
        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            ByteBuf frame = (ByteBuf) message;
            frame.readInt();
            if (!LEAKS) {
                frame.release();
            }
        }
    });

    @Override
    synchronized void request(int number) {
        channel.writeInbound(PooledByteBufAllocator.DEFAULT.directBuffer(8192).writeInt(number));
    }
}
