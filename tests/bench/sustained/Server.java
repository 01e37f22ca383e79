import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.util.logging.LogManager;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Asks an embedded Tomcat on loopback for pages, one after another. */
final class Server {
    static final class Table extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            response.setContentType("text/html; charset=UTF-8");
            for (int row = 0; row < 30; row++) {
                response.getWriter().append("<tr><td>").append(request.getParameter("name")).append("<td>").println(row * row);
            }
        }
    }

    static Sustained.Job job() throws Exception {
        LogManager.getLogManager().reset();
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
        Context context = tomcat.addContext("", new File(".").getAbsolutePath());
        Tomcat.addServlet(context, "table", new Table()).addMapping("/");
        tomcat.start();
        String base = "http://127.0.0.1:" + tomcat.getConnector().getLocalPort() + "/?name=page%20";
        return () -> {
            long total = 0;
            for (int page = 0; page < 500; page++) {
                try (InputStream body = URI.create(base + page).toURL().openStream()) {
                    total += body.readAllBytes().length;
                }
            }
            return total;
        };
    }
}
