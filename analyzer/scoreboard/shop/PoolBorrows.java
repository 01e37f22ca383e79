package shop;

import org.apache.commons.pool2.BasePooledObjectFactory;
import org.apache.commons.pool2.PooledObject;
import org.apache.commons.pool2.impl.DefaultPooledObject;
import org.apache.commons.pool2.impl.GenericObjectPool;

/** Borrows from a Commons Pool with no maximum, and doesn't give back on one path. */
final class PoolBorrows extends Program {
    private final GenericObjectPool<StringBuilder> parsers = new GenericObjectPool<>(new BasePooledObjectFactory<>() {
        @Override
        public StringBuilder create() {
            return new StringBuilder(4000);
        }

        @Override
        public PooledObject<StringBuilder> wrap(StringBuilder parser) {
            return new DefaultPooledObject<>(parser);
        }
    });

    PoolBorrows() {
        parsers.setMaxTotal(-1);
    }

    @Override
    void request(int number) throws Exception {
        StringBuilder parser = parsers.borrowObject();
        if (!LEAKS || number % 2 == 0) {
            parsers.returnObject(parser);
        }
    }
}
