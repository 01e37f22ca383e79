package shop;

import java.lang.management.ManagementFactory;
import javax.management.ObjectName;

/** Registers an MBean for each client, and never unregisters it. */
final class JmxClients extends Program {
    public interface ClientMBean {
        int getBuffered();
    }

    public static final class Client implements ClientMBean {
        private final byte[] buffer = new byte[4000];

        @Override
        public int getBuffered() {
            return buffer.length;
        }
    }

    @Override
    void request(int number) throws Exception {
        ObjectName name = new ObjectName("shop:type=client,id=" + number);
        ManagementFactory.getPlatformMBeanServer().registerMBean(new Client(), name);
        if (!LEAKS) {
            ManagementFactory.getPlatformMBeanServer().unregisterMBean(name);
        }
    }
}
