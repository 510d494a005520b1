import java.lang.management.ManagementFactory;
import java.util.Scanner;
import java.util.concurrent.Semaphore;

/** Acts on each line of its input, while one thread computes and another waits for work that never comes. */
public class Pauses {
    record Node(Node left, Node right) {}

    static Node live;
    static volatile Object garbage;
    static volatile boolean computing;
    static volatile long steps;

    static Node tree(int depth) {
        return depth == 0 ? null : new Node(tree(depth - 1), tree(depth - 1));
    }

    static void compute() {
        while (computing)
            steps++;
    }

    /** Each tree lives until the next is whole, so a young collection has much to copy. */
    static void makeGarbage() {
        for (int i = 0; i < 6; i++)
            garbage = tree(20);
    }

    static void askForCollections() {
        for (int i = 0; i < 4; i++)
            System.gc();
    }

    static void dumpThreads() {
        for (int i = 0; i < 200; i++)
            ManagementFactory.getThreadMXBean().dumpAllThreads(false, false);
    }

    static Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws InterruptedException {
        live = tree(21);
        System.gc();
        start("idler", () -> new Semaphore(0).acquireUninterruptibly());
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
            String act = input.nextLine();
            computing = true;
            Thread bystander = start(act + "-by", Pauses::compute);
            for (long before = steps; steps == before;)
                Thread.sleep(1);
            Runnable work = act.equals("garbage") ? Pauses::makeGarbage
                : act.equals("full") ? Pauses::askForCollections : Pauses::dumpThreads;
            Thread first = start(act, work), second = act.equals("garbage") ? start(act + "-too", work) : first;
            first.join();
            second.join();
            computing = false;
            bystander.join();
            System.out.println("finished " + act);
        }
    }
}
