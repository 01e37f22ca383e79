package shop;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpSession;
import java.net.InetSocketAddress;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/** A servlet on Jetty whose sessions never expire. */
final class JettySessions extends Program {
    static final class Login extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) {
            HttpSession session = request.getSession();
            session.setAttribute("profile", new byte[4000]);
            if (!LEAKS) {
                session.invalidate();
            }
        }
    }

    private final int port;

    JettySessions() throws Exception {
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        ServletContextHandler context = new ServletContextHandler(ServletContextHandler.SESSIONS);
        context.addServlet(new Login(), "/");
        server.setHandler(context);
        server.start();
        port = server.getURI().getPort();
    }

    @Override
    void request(int number) throws Exception {
        get(port, "/");
    }
}
