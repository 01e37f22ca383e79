import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Exchanger;
import java.util.concurrent.ForkJoinPool;
import javax.management.ObjectName;

/** Holds objects with awkward fields, prints what `jcmd GC.class_histogram` prints, and dumps the heap. */
public class Layouts {
    static class Small { byte a; }
    static class Gap extends Small { long b; }
    static class FillsGap extends Gap { short c; boolean d; }
    static class Mixed extends FillsGap { Object e; char f; double g; }
    static class Deep extends Mixed { byte h; Object i; int j; }
    static class Wide { long a; }
    static class AfterWide extends Wide { int b; Object c; }

    static final List<Object> HELD = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        HELD.addAll(List.of(new Small(), new Gap(), new FillsGap(), new Mixed(), new Deep(), new Wide(), new AfterWide()));
        for (int length = 0; length < 300; length += 7) {
            HELD.addAll(List.of(new Small[length], new double[length]));
        }
        HELD.addAll(List.of(new Exchanger<>(), new InternalError(), ForkJoinPool.commonPool().submit(() -> 1).get()));
        HELD.add(StackWalker.getInstance().walk(frames -> frames.toList()));
        HotSpotDiagnosticMXBean dumper = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        System.out.println(ManagementFactory.getPlatformMBeanServer().invoke(
                new ObjectName("com.sun.management:type=DiagnosticCommand"), "gcClassHistogram",
                new Object[] {new String[0]}, new String[] {String[].class.getName()}));
        dumper.dumpHeap("layouts.hprof", true);
    }
}
