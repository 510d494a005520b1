import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;

/** For each line N, counts the digits of the numbers below N by way of native buffers. Ends at 0. */
public class Digits {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (int limit; (limit = Integer.parseInt(input.readLine())) != 0; ) {
            int digits = 0;
            for (int n = 0; n < limit; n++)
                digits += ByteBuffer.allocateDirect(200).put(Integer.toString(n).getBytes()).position();
            System.out.println(digits);
        }
    }
}
