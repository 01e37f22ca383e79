import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.lang.invoke.VarHandle;
import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.nio.file.spi.FileSystemProvider;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.ServiceLoader;
import java.util.concurrent.Callable;
import java.util.function.IntSupplier;

/** Reflection, proxies, handles, hidden classes, serialization, services and stack walking. */
public final class Reflection {
    @Retention(RetentionPolicy.RUNTIME)
    @interface Tag {
        String value() default "none";

        long[] numbers() default {};
    }

    @Tag(value = "point", numbers = {1, 1L << 40})
    record Point<T extends Comparable<T>>(@Tag int x, List<T> names) implements Serializable { }

    static final class Answer implements IntSupplier {
        @Override
        public int getAsInt() {
            return getClass().isHidden() ? 42 : 0;
        }
    }

    private static long total;
    private volatile String label = "old";

    private static double mixed(byte a, long b, float c, String d, double e, char f, int... rest) {
        return a + b + c + d.length() + e + f + rest.length;
    }

    static void show(Callable<?> action) {
        try {
            System.out.println(action.call());
        } catch (Exception e) {
            System.out.println(e.getClass() + " " + e.getCause());
        }
    }

    public static void main(String[] args) throws Throwable {
        Method mixed = Reflection.class.getDeclaredMethod(
                "mixed", byte.class, long.class, float.class, String.class, double.class, char.class, int[].class);
        double sum = 0;
        for (int i = 0; i < 40; i++) {
            sum += (double) mixed.invoke(null, (byte) -1, i, 'c', "four", 0.5f, 'x', new int[2]);
        }
        System.out.println(sum + " " + mixed.toGenericString());
        show(() -> mixed.invoke(null, (byte) 1, 2L, 3f, null, 5d, 'x', null));
        show(() -> mixed.invoke(null, 1));
        show(() -> String.class.getDeclaredField("value").trySetAccessible());
        show(() -> Class.forName("[[Lno.Such;"));
        show(() -> Array.getDouble(new short[] {-3}, 0) + " " + Array.newInstance(Point.class, 2, 0).getClass().getName());
        show(() -> Point.class.toGenericString() + Point.class.getAnnotation(Tag.class).numbers()[1]
                + Arrays.toString(Point.class.getRecordComponents()) + Point.class.getRecordComponents()[0].getAnnotations().length
                + Point.class.getNestHost() + Point.class.getDeclaredConstructors()[0].getParameters()[1]);
        show(() -> new Object() { }.getClass().getEnclosingMethod().getName());

        IntSupplier proxy = (IntSupplier) Proxy.newProxyInstance(
                Reflection.class.getClassLoader(), new Class<?>[] {IntSupplier.class}, (self, method, unused) -> method.getName().length());
        Proxy.newProxyInstance(null, new Class<?>[] {Runnable.class}, (self, method, unused) -> null);
        System.out.println(proxy.getAsInt() + " " + Arrays.asList(Package.getPackages()).contains(null));

        MethodHandles.Lookup lookup = MethodHandles.lookup();
        System.out.println(MethodHandles.publicLookup().findConstructor(Reflection.class, MethodType.methodType(void.class)));
        MethodHandle size = lookup.findVirtual(List.class, "size", MethodType.methodType(int.class));
        MethodHandle stream = lookup.findVirtual(ArrayList.class, "stream", MethodType.methodType(java.util.stream.Stream.class));
        MethodHandle spread = MethodHandles.insertArguments(lookup.unreflect(mixed).asFixedArity(), 3, "bound");
        MutableCallSite site = new MutableCallSite(MethodHandles.constant(int.class, 1));
        VarHandle counter = lookup.findStaticVarHandle(Reflection.class, "total", long.class);
        for (int i = 0; i < 400; i++) {
            counter.getAndAdd((long) (double) spread.invokeExact((byte) 1, 2L, 3f, 4d, 'a', new int[i]));
            counter.getAndAdd((int) size.invoke(List.of(1, 2)) + (int) site.dynamicInvoker().invokeExact());
            site.setTarget(MethodHandles.constant(int.class, i));
        }
        Reflection holder = new Reflection();
        boolean swapped = lookup.findVarHandle(Reflection.class, "label", String.class).compareAndSet(holder, "old", "new");
        System.out.println(total + " " + swapped + " " + holder.label + " " + (stream.invoke(new ArrayList<>()) != null));

        byte[] bytes = Reflection.class.getResourceAsStream("Reflection$Answer.class").readAllBytes();
        MethodHandles.Lookup hidden = lookup.defineHiddenClass(bytes, true);
        Object answer = hidden.findConstructor(hidden.lookupClass(), MethodType.methodType(void.class)).invoke();
        System.out.println(((IntSupplier) answer).getAsInt() + " " + answer.getClass().getName().replaceAll("0x\\w+", "N"));

        ByteArrayOutputStream buffer = new ByteArrayOutputStream();
        new ObjectOutputStream(buffer).writeObject(new Point<>(3, new ArrayList<>(List.of("a", "b"))));
        System.out.println(new ObjectInputStream(new ByteArrayInputStream(buffer.toByteArray())).readObject());

        System.out.println(ServiceLoader.load(FileSystemProvider.class).stream().map(p -> p.get().getScheme()).sorted().toList());
        show(() -> StackWalker.getInstance().walk(frames -> frames.map(f -> f.getMethodName() + ":" + f.getLineNumber()).toList()));
    }
}
