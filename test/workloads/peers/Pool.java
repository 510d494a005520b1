import java.net.HttpURLConnection;
import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Pool URL JDBC_URL QUERY CALLS: after a line of input, a pool calls both servers. Prints how long that took, and stays. */
public class Pool {
    static void fetchRates(String url) throws Exception {
        HttpURLConnection connection = (HttpURLConnection) URI.create(url).toURL().openConnection();
        connection.setReadTimeout(60_000);
        connection.getInputStream().readAllBytes();
    }

    static void queryLedger(Connection database, String query) throws Exception {
        try (Statement statement = database.createStatement()) {
            statement.executeQuery(query).next();
        }
    }

    interface Call {
        void run() throws Exception;
    }

    static Callable<Long> timed(Call call) {
        return () -> {
            long start = System.nanoTime();
            call.run();
            return System.nanoTime() - start;
        };
    }

    public static void main(String[] arguments) throws Exception {
        Connection database = DriverManager.getConnection(arguments[1]);
        Callable<Long> fetch = timed(() -> fetchRates(arguments[0]));
        Callable<Long> query = timed(() -> queryLedger(database, arguments[2]));
        ExecutorService pool = Executors.newFixedThreadPool(8);
        for (int i = 0; i < 6; i++) pool.submit(() -> {});
        pool.submit(fetch).get();
        pool.submit(query).get();
        System.out.println("ready");
        System.in.read();
        pool.submit(() -> repeat(pool, "Pool.fetchRates", fetch, Integer.parseInt(arguments[3]), 0));
        pool.submit(() -> repeat(pool, "Pool.queryLedger", query, Integer.parseInt(arguments[3]), 0));
    }

    /** Each call is a job of its own, so they move between the pool's threads. */
    static Void repeat(ExecutorService pool, String name, Callable<Long> call, int left, long sum) throws Exception {
        long total = sum + call.call();
        if (left == 1) System.out.println(name + " " + total);
        else pool.submit(() -> repeat(pool, name, call, left - 1, total));
        return null;
    }
}
