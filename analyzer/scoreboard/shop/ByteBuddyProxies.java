package shop;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import net.bytebuddy.ByteBuddy;
import net.bytebuddy.implementation.FixedValue;
import net.bytebuddy.matcher.ElementMatchers;

/** Has Byte Buddy make a proxy class for each request, and keeps each by the request's number. */
final class ByteBuddyProxies extends Program {
    private final Map<Integer, Class<?>> proxies = new ConcurrentHashMap<>();

    @Override
    void request(int number) {
        proxies.computeIfAbsent(LEAKS ? number : number % 20, key -> new ByteBuddy().subclass(Object.class)
            .method(ElementMatchers.isToString()).intercept(FixedValue.value("proxy " + key))
            .make().load(ByteBuddyProxies.class.getClassLoader()).getLoaded());
    }
}
