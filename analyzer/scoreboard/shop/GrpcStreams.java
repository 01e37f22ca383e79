package shop;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerServiceDefinition;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** A gRPC service that keeps each subscriber's stream after the client has cancelled it. */
final class GrpcStreams extends Program {
    static final class Streams implements MethodDescriptor.Marshaller<InputStream> {
        @Override
        public InputStream stream(InputStream message) {
            return message;
        }

        @Override
        public InputStream parse(InputStream message) {
            return message;
        }
    }

    private static final MethodDescriptor<InputStream, InputStream> WATCH = MethodDescriptor.newBuilder(new Streams(), new Streams())
        .setType(MethodDescriptor.MethodType.SERVER_STREAMING).setFullMethodName("prices/watch").build();

    private final Set<StreamObserver<InputStream>> subscribers = ConcurrentHashMap.newKeySet();
    private final ManagedChannel channel;

    GrpcStreams() throws Exception {
        ServerServiceDefinition service =
            ServerServiceDefinition.builder("prices").addMethod(WATCH, ServerCalls.asyncServerStreamingCall(this::watch)).build();
        InProcessServerBuilder.forName("shop").directExecutor().addService(service).build().start();
        channel = InProcessChannelBuilder.forName("shop").directExecutor().build();
    }

    private void watch(InputStream request, StreamObserver<InputStream> subscriber) {
        subscribers.add(subscriber);
        if (!LEAKS) {
            ((ServerCallStreamObserver<InputStream>) subscriber).setOnCancelHandler(() -> subscribers.remove(subscriber));
        }
    }

    @Override
    synchronized void request(int number) {
        ClientCall<InputStream, InputStream> call = channel.newCall(WATCH, CallOptions.DEFAULT);
        call.start(new ClientCall.Listener<>() {}, new Metadata());
        call.sendMessage(new ByteArrayInputStream(new byte[10]));
        call.halfClose();
        call.cancel("left", null);
    }
}
