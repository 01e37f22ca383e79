/** Each revision of a text refers to the one before, without end. */
public class LinkedChainLeak {
    record Revision(Revision previous, long number, char[] change) {}

    static final class Editor {
        Revision latest;
    }

    static final Editor EDITOR = new Editor();

    public static void main(String[] args) {
        for (long number = 0; ; number++) {
            EDITOR.latest = new Revision(EDITOR.latest, number, new char[100]);
        }
    }
}
