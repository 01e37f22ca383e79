package shop;

import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.net.InetAddress;
import java.net.ServerSocket;

/** Writes to a Netty channel whose peer doesn't read, and never asks whether it is writable. */
final class NettyBacklog extends Program {
    private final ServerSocket peer = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
    private final Channel channel = new Bootstrap().group(new NioEventLoopGroup(1)).channel(NioSocketChannel.class)
        .handler(new ChannelInboundHandlerAdapter()).connect(peer.getLocalSocketAddress()).sync().channel();

    NettyBacklog() throws Exception {}

    @Override
    void request(int number) throws Exception {
        if (LEAKS || channel.isWritable()) {
            channel.eventLoop().submit(() -> channel.writeAndFlush(Unpooled.wrappedBuffer(new byte[8192]))).get();
        }
    }
}
