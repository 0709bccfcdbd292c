public class OptionsClosed {
  public static void main(String[] args) throws Exception {
    Requests.serve(true);
  }
}
