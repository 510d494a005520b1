import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Quotes URL CALLS: after a line of input, calls a server through a client that has a thread to read its sockets. */
public class Quotes {
    static void fetchQuote(HttpClient client, String url) throws Exception {
        client.send(HttpRequest.newBuilder(URI.create(url)).build(), HttpResponse.BodyHandlers.discarding());
    }

    public static void main(String[] arguments) throws Exception {
        HttpClient client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        fetchQuote(client, arguments[0]);
        System.out.println("ready");
        System.in.read();
        long start = System.nanoTime();
        for (int i = Integer.parseInt(arguments[1]); i > 0; i--) fetchQuote(client, arguments[0]);
        System.out.println("Quotes.fetchQuote " + (System.nanoTime() - start));
        Thread.currentThread().join();
    }
}
