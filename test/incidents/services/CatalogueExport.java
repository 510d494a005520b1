import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** Exports pages of a catalogue of PRODUCTS entries, all of which it keeps in memory. */
public final class CatalogueExport extends AbstractHandler {
    private static final int PAGE_ROWS = 4000;
    private final Map<Integer, String> catalogue = new HashMap<>();
    private final AtomicLong pages = new AtomicLong();

    private String exportPage() {
        StringBuilder page = new StringBuilder();
        for (int id = 0; id < PAGE_ROWS; id++) {
            page.append(String.join(",", catalogue.get(id).split(";"))).append('\n');
        }
        pages.incrementAndGet();
        return page.toString();
    }

    private void reportPages() {
        System.out.println("pages exported: " + pages.get());
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        response.getWriter().write(exportPage());
        base.setHandled(true);
    }

    public static void main(String[] arguments) throws Exception {
        CatalogueExport export = new CatalogueExport();
        int products = Integer.parseInt(System.getenv("PRODUCTS"));
        for (int id = 0; id < products; id++) {
            export.catalogue.put(id, "product-" + id + ";in stock;EUR 19");
        }
        Executors.newScheduledThreadPool(2).scheduleAtFixedRate(export::reportPages, 1, 1, TimeUnit.SECONDS);
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("PORT"))));
        server.setHandler(export);
        server.start();
        server.join();
    }
}
