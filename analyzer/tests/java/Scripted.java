package lib;

import java.util.HashMap;
import java.util.Map;

/** An interpreter's object, whose properties are a few in an array or many in a map. */
public final class Scripted {
    private record Slot(Object value) {}
    private record Few(Slot[] slots) {}
    private record Many(Map<Integer, Slot> slots) {}
    private record Table(Object form) {}

    private final Table table;

    public Scripted() {
        table = new Table(new Many(new HashMap<>()));
    }

    public Scripted(Object first) {
        table = new Table(new Few(new Slot[] {new Slot(first)}));
    }

    public Object first() {
        return ((Few) table.form()).slots()[0].value();
    }

    public void put(int key, Object value) {
        ((Many) table.form()).slots().put(key, new Slot(value));
    }
}
