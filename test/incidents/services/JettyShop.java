import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** A shop in Jetty, with idle pools and a periodic job. Each route has one fault when FAULTY is 1. */
public class JettyShop extends AbstractHandler {
    static final boolean FAULTY = System.getenv("FAULTY").equals("1");
    final ExecutorService renderer = Executors.newSingleThreadExecutor();
    final Object inventory = new Object();
    final Object ledger = new Object();
    final List<?>[] sessions = new List<?>[64];
    final Queue<String> visits = new ConcurrentLinkedQueue<>();
    int searches;

    static byte[] digest(int rounds) throws Exception {
        MessageDigest hash = MessageDigest.getInstance("SHA-512");
        byte[] block = new byte[4096];
        for (int i = 0; i < rounds; i++)
            hash.update(block);
        return hash.digest();
    }

    int reserveStock() throws Exception {
        synchronized (inventory) {
            if (FAULTY)
                Thread.sleep(40);
            return 1;
        }
    }

    int transfer(Object first, Object second) throws Exception {
        synchronized (first) {
            Thread.sleep(FAULTY ? 200 : 0);
            synchronized (second) {
                return 1;
            }
        }
    }

    byte[] drawInvoice() throws Exception {
        return digest(FAULTY ? 4000 : 5);
    }

    int awaitInvoice() throws Exception {
        return renderer.submit(this::drawInvoice).get().length;
    }

    int loadResults() {
        List<long[]> rows = new ArrayList<>();
        for (int i = 0; i < (FAULTY ? 40000 : 20); i++)
            rows.add(new long[4]);
        sessions[searches++ % sessions.length] = rows;
        return rows.size();
    }

    int rememberVisit() {
        String page = "<li>A kettle</li>".repeat(12000).replace("kettle", "teapot");
        visits.add(page.substring(page.length() / 2));
        if (!FAULTY && visits.size() > 10)
            visits.remove();
        return page.length();
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
        throws IOException {
        try {
            response.getWriter().print(path.equals("/reserve")   ? reserveStock()
                                       : path.equals("/pay")     ? transfer(inventory, ledger)
                                       : path.equals("/refund")  ? transfer(FAULTY ? ledger : inventory, inventory)
                                       : path.equals("/visit")   ? rememberVisit()
                                       : path.equals("/invoice") ? awaitInvoice()
                                                                 : loadResults());
        } catch (Exception error) {
            throw new IOException(error);
        }
        base.setHandled(true);
    }

    public static void main(String[] arguments) throws Exception {
        Executors.newScheduledThreadPool(2).scheduleAtFixedRate(System::nanoTime, 0, 50, TimeUnit.MILLISECONDS);
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("PORT"))));
        server.setHandler(new JettyShop());
        server.start();
        server.join();
    }
}
