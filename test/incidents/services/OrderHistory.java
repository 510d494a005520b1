import java.io.IOException;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.servlet.ServletException;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** Lists a customer's orders from the PostgreSQL server at port DATABASE. */
public final class OrderHistory extends AbstractHandler {
    private static final int POOL_SIZE = 10;
    private final BlockingQueue<Connection> pool = new ArrayBlockingQueue<>(POOL_SIZE);

    private List<Integer> findOrders(String email) throws SQLException, InterruptedException {
        Connection connection = pool.take();
        try (PreparedStatement query = connection.prepareStatement("SELECT id FROM orders WHERE lower(email) = ?")) {
            query.setString(1, email);
            List<Integer> orders = new ArrayList<>();
            try (ResultSet rows = query.executeQuery()) {
                while (rows.next()) {
                    orders.add(rows.getInt(1));
                }
            }
            return orders;
        } finally {
            pool.add(connection);
        }
    }

    private void reportPool() {
        System.out.println("idle connections: " + pool.size());
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        try {
            response.getWriter().println(findOrders("user42@example.com"));
        } catch (SQLException | InterruptedException error) {
            throw new ServletException(error);
        }
        base.setHandled(true);
    }

    public static void main(String[] arguments) throws Exception {
        OrderHistory history = new OrderHistory();
        String url = "jdbc:postgresql://127.0.0.1:" + System.getenv("DATABASE") + "/postgres?user=shop";
        for (int i = 0; i < POOL_SIZE; i++) {
            history.pool.add(DriverManager.getConnection(url));
        }
        Executors.newScheduledThreadPool(2).scheduleAtFixedRate(history::reportPool, 1, 1, TimeUnit.SECONDS);
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("PORT"))));
        server.setHandler(history);
        server.start();
        server.join();
    }
}
