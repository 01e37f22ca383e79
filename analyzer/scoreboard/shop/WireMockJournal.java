package shop;

import com.github.tomakehurst.wiremock.WireMockServer;
import com.github.tomakehurst.wiremock.client.WireMock;
import com.github.tomakehurst.wiremock.core.WireMockConfiguration;

/** WireMock keeps every request in its journal, unless that is capped. */
final class WireMockJournal extends Program {
    private final int port;

    WireMockJournal() {
        WireMockConfiguration options = WireMockConfiguration.options().bindAddress("127.0.0.1").dynamicPort();
        WireMockServer server = new WireMockServer(LEAKS ? options : options.maxRequestJournalEntries(500));
        server.start();
        server.stubFor(WireMock.get(WireMock.anyUrl()).willReturn(WireMock.ok("fine")));
        port = server.port();
    }

    @Override
    void request(int number) throws Exception {
        get(port, "/orders/" + number + "/" + "x".repeat(2000));
    }
}
