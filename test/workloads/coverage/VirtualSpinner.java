/** Computes for ever, on a virtual thread if there is an argument. */
public class VirtualSpinner {
    static volatile long count;

    public static void main(String[] arguments) throws InterruptedException {
        Thread.Builder builder = arguments.length > 0 ? Thread.ofVirtual() : Thread.ofPlatform();
        builder.start(() -> {
            System.out.println("ready");
            while (true)
                count++;
        }).join();
    }
}
