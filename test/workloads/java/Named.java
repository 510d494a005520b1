/** Threads whose names begin alike. Each prints its id, and then waits for ever. */
public class Named {
    public static void main(String[] arguments) throws Exception {
        for (String name : new String[] {"orders-http-8080-exec-1", "orders-http-8080-poller", "bestellungen-prüfung-δ", "brief"}) {
            Thread thread = new Thread(() -> {
                try {
                    String id = java.nio.file.Path.of("/proc/thread-self").toRealPath().getFileName().toString();
                    System.out.println(java.util.HexFormat.of().formatHex(name.getBytes("UTF-8")) + " " + id);
                    Thread.sleep(Long.MAX_VALUE);
                } catch (Exception error) {
                    throw new IllegalStateException(error);
                }
            }, name);
            thread.start();
            while (thread.getState() != Thread.State.TIMED_WAITING) Thread.sleep(1);
        }
        System.out.println("ready");
    }
}
