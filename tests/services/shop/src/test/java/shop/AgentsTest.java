package shop;

import static net.bytebuddy.matcher.ElementMatchers.named;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.io.File;
import java.util.UUID;
import java.util.stream.LongStream;
import net.bytebuddy.agent.ByteBuddyAgent;
import net.bytebuddy.agent.builder.AgentBuilder;
import net.bytebuddy.agent.builder.ResettableClassFileTransformer;
import net.bytebuddy.asm.Advice;
import org.junit.jupiter.api.Test;
import org.mockito.MockedConstruction;
import org.mockito.MockedStatic;
import org.mockito.Mockito;

/** Mockito and Byte Buddy attach to the JVM that Maven forks, and change classes that are in use. */
class AgentsTest {
    static final class Tax {
        long on(long price) {
            return price / 10;
        }
    }

    static final class Doubling {
        @Advice.OnMethodExit
        static void exit(@Advice.Return(readOnly = false) long result) {
            result *= 2;
        }
    }

    private static long total() {
        Tax tax = new Tax();
        return LongStream.range(0, 5_000_000).map(index -> tax.on(100)).sum();
    }

    @Test
    void theForkIsTheSameVm() {
        assertEquals(System.getProperty("expected.vm"), System.getProperty("java.vm.name").split(" ")[0]);
    }

    @Test
    void finalClassesAndStaticMethodsAreMocked() {
        Tax tax = Mockito.mock(Tax.class);
        Mockito.when(tax.on(5)).thenReturn(7L);
        File file = Mockito.mock(File.class);
        Mockito.when(file.length()).thenReturn(9L);
        assertEquals(7 + 9 + 10, tax.on(5) + file.length() + new Tax().on(100));
        UUID fixed = new UUID(1, 2);
        try (MockedStatic<UUID> identifiers = Mockito.mockStatic(UUID.class);
                MockedConstruction<Tax> taxes = Mockito.mockConstruction(Tax.class)) {
            identifiers.when(UUID::randomUUID).thenReturn(fixed);
            assertEquals(fixed, UUID.randomUUID());
            assertEquals(0, new Tax().on(100));
            assertEquals(1, taxes.constructed().size());
        }
        assertNotEquals(fixed, UUID.randomUUID());
    }

    @Test
    void hotCodeTakesAdviceAndLosesIt() {
        assertEquals(50_000_000, total());
        ResettableClassFileTransformer transformer = new AgentBuilder.Default().disableClassFormatChanges()
                .with(AgentBuilder.RedefinitionStrategy.RETRANSFORMATION).type(named(Tax.class.getName()))
                .transform((builder, type, loader, module, domain) -> builder.visit(Advice.to(Doubling.class).on(named("on"))))
                .installOn(ByteBuddyAgent.install());
        assertEquals(100_000_000, total());
        transformer.reset(ByteBuddyAgent.getInstrumentation(), AgentBuilder.RedefinitionStrategy.RETRANSFORMATION);
        assertEquals(50_000_000, total());
    }
}
