import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;
import javax.management.ObjectName;

/** The MXBeans, as far as every JVM must agree on them. */
public final class Management {
    static void daemon(String name, Runnable body) {
        Thread thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
    }

    static void meet(CountDownLatch latch) {
        latch.countDown();
        while (latch.getCount() > 0) {
            Thread.yield();
        }
    }

    public static void main(String[] args) throws Exception {
        Object monitor = new Object();
        ReentrantLock lock = new ReentrantLock();
        CountDownLatch both = new CountDownLatch(2);
        daemon("first", () -> {
            synchronized (monitor) {
                meet(both);
                lock.lock();
            }
        });
        daemon("second", () -> {
            lock.lock();
            meet(both);
            synchronized (monitor) {
                lock.unlock();
            }
        });
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long[] stuck;
        while ((stuck = threads.findDeadlockedThreads()) == null) {
            Thread.sleep(10);
        }
        java.util.Arrays.sort(stuck);
        for (ThreadInfo info : threads.getThreadInfo(stuck, true, true)) {
            System.out.println(info.getThreadName() + " " + info.getThreadState() + " " + info.getLockOwnerName() + " "
                    + info.getLockedMonitors().length + " " + info.getLockedSynchronizers().length);
        }
        System.gc();
        System.out.println(ManagementFactory.getGarbageCollectorMXBeans().stream().anyMatch(gc -> gc.getCollectionCount() > 0));
        System.out.println(ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() > 0 && threads.getCurrentThreadCpuTime() > 0);
        Object pid = ManagementFactory.getPlatformMBeanServer().getAttribute(new ObjectName("java.lang:type=Runtime"), "Pid");
        System.out.println(pid.equals(ProcessHandle.current().pid()));
    }
}
