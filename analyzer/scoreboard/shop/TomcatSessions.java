package shop;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpSession;
import java.io.File;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** A servlet on Tomcat that makes a session for each client without cookies. */
final class TomcatSessions extends Program {
    static final class Greeter extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) {
            HttpSession session = request.getSession(LEAKS);
            if (session != null) {
                session.setAttribute("basket", new byte[4000]);
            }
        }
    }

    private final int port;

    TomcatSessions() throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", new File(".").getAbsolutePath());
        Tomcat.addServlet(context, "greeter", new Greeter()).addMapping("/");
        tomcat.start();
        port = tomcat.getConnector().getLocalPort();
    }

    @Override
    void request(int number) throws Exception {
        get(port, "/");
    }
}
