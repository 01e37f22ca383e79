/** Start-up. With an argument, it also links a lambda and a string concatenation. */
public final class Hello {
    public static void main(String[] args) {
        if (args.length == 0) {
            System.out.println("hello");
        } else {
            Runnable greet = () -> System.out.println("hello " + args[0]);
            greet.run();
        }
    }
}
