// The shop's search: filters, ranks and formats a catalogue on a pool of threads, behind a shared cache.

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Search {
    record Product(int id, String title, double price) {
        String json() {
            return String.format("{\"id\":%d,\"title\":\"%s\",\"price\":%.2f}", id, title, price);
        }
    }

    static final String[] WORDS = "red green blue oak steel wool lamp chair table shelf rug clock".split(" ");
    static final Random RANDOM = new Random(1);
    static final List<Product> CATALOGUE = IntStream.range(0, 3000).mapToObj(Search::invent).toList();
    static final Map<Integer, String> CACHE = new LinkedHashMap<>(16, 0.75f, true) {
        @Override
        protected boolean removeEldestEntry(Map.Entry<Integer, String> eldest) {
            return size() > 2000;
        }
    };

    static Product invent(int id) {
        String title = RANDOM.ints(4, 0, WORDS.length).mapToObj(i -> WORDS[i]).collect(Collectors.joining(" "));
        return new Product(id, title, RANDOM.nextDouble() * 500);
    }

    static String search(int query) {
        Pattern wanted = Pattern.compile(WORDS[query % WORDS.length] + ".*" + WORDS[query / 12 % WORDS.length]);
        return CATALOGUE.stream()
            .filter(product -> wanted.matcher(product.title()).find())
            .sorted(Comparator.comparingDouble(product -> Math.abs(product.price() - query % 500)))
            .limit(30)
            .map(Product::json)
            .collect(Collectors.joining(",", "[", "]"));
    }

    static void answer(HttpExchange exchange) throws IOException {
        int query = Integer.parseInt(exchange.getRequestURI().getPath().substring("/search/".length()));
        String found;
        synchronized (CACHE) {
            found = CACHE.get(query);
        }
        if (found == null) {
            found = search(query);
            synchronized (CACHE) {
                CACHE.put(query, found);
            }
        }
        byte[] body = found.getBytes(StandardCharsets.UTF_8);
        exchange.getResponseHeaders().set("Content-Type", "application/json");
        exchange.sendResponseHeaders(200, body.length);
        try (exchange) {
            exchange.getResponseBody().write(body);
        }
    }

    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 64);
        server.createContext("/search/", Search::answer);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
        System.out.println("ready");
    }
}
