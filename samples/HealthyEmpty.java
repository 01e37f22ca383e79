/** Nothing but what the JDK keeps for itself. */
public class HealthyEmpty {
    public static void main(String[] args) {
        System.out.println("Hello");
    }
}
